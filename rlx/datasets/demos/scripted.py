"""Scripted players. They are written to be cloned, not only to win."""

from typing import Any

import gymnasium as gym
import numpy as np

from rlx.envs import obstacle


class PongPlayer:
    """Follows the ball a few steps ahead, and meets it with the paddle's inner edge.

    A return off that edge is steep and heads across the court, which beats the opponent. The
    player follows the ball even while it flies away, so that every frame teaches the same rule.
    While there is time to recover it sometimes moves at random, so that a clone sees recoveries.
    """

    STAY, UP, DOWN = 0, 2, 3
    # Addresses in the console's RAM, and places on the court in its units.
    BALL_X, PADDLE_Y, BALL_Y, BALL_DOWNWARD, BALL_LEFTWARD = 49, 51, 54, 56, 58
    TOP, MIDDLE, BOTTOM, PADDLE_X, PADDLE_CENTER = 43, 125, 206, 189, 7
    FRAMES_A_STEP = 4

    LEAD_STEPS, EDGE, NEAR_ENOUGH = 2.0, 3, 7.0
    MOMENTUM = (0.5, 0.0)  # how far the paddle will coast, by its last two moves
    RECOVERY_STEPS, RANDOM_SHARE = 8, 0.1
    FORESEES_BOUNCES = True

    def __init__(self, env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
        console: Any = env.unwrapped
        self._ram, self._rng = console.ale.getRAM, rng
        self._paddle, self._moves = int(self._ram()[self.PADDLE_Y]), [0, 0]

    def __call__(self, observation: Any) -> int:
        ram = self._ram()
        x, y, paddle = (int(ram[address]) for address in (self.BALL_X, self.BALL_Y, self.PADDLE_Y))
        speeds = ram.view(np.int8)[[self.BALL_DOWNWARD, self.BALL_LEFTWARD]].astype(int)
        downward, leftward = speeds * self.FRAMES_A_STEP
        in_play = y > 0
        arrives_in = max((x - self.PADDLE_X) / leftward, 0) if in_play and leftward < 0 else np.inf

        aim = y + downward * min(arrives_in, self.LEAD_STEPS) if in_play else self.MIDDLE
        at_wall = np.clip(aim, self.TOP, self.BOTTOM)
        aim = 2 * at_wall - aim if self.FORESEES_BOUNCES else at_wall
        aim += self.EDGE * np.sign(aim - self.MIDDLE)
        self._paddle, self._moves = paddle, [paddle - self._paddle, self._moves[0]]
        resting = paddle + self.PADDLE_CENTER + np.dot(self.MOMENTUM, self._moves)

        if arrives_in > self.RECOVERY_STEPS and self._rng.random() < self.RANDOM_SHARE:
            return int(self._rng.choice([self.UP, self.DOWN]))
        if abs(aim - resting) <= self.NEAR_ENOUGH:
            return self.STAY
        return self.DOWN if aim > resting else self.UP


class SteadyPongPlayer(PongPlayer):
    """Allows for the paddle's swing, and moves only when it would miss.

    Pong moves the paddle on every other frame. In a game that starts on an odd one, each action
    takes hold a frame later, and `PongPlayer` overshoots. This one wins either way.
    """

    LEAD_STEPS, EDGE, NEAR_ENOUGH = 2.1, 1, 8.7
    MOMENTUM = (0.72, -0.5)
    FORESEES_BOUNCES = False  # a clone that learns from shifted frames cannot tell where walls are


class PendulumPlayer:
    """Pumps energy until the pole is nearly up, then balances it: in some episodes, that is."""

    SKILLED_SHARE, UNSKILLED_RANDOM_SHARE = 0.25, 0.8

    def __init__(self, env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
        self._rng = rng
        self._random_share = 0 if rng.random() < self.SKILLED_SHARE else self.UNSKILLED_RANDOM_SHARE

    def __call__(self, observation: Any) -> Any:
        height, sideways, speed = observation
        if self._rng.random() < self._random_share:
            torque = self._rng.uniform(-2, 2)
        elif height > 0.85:
            torque = -10 * np.arctan2(sideways, height) - 2 * speed
        else:
            missing_energy = 15 * (1 - height) - speed**2 / 2
            torque = missing_energy * np.copysign(1, speed)
        return np.clip([torque], -2, 2).astype(np.float32)


class SkilledPendulumPlayer(PendulumPlayer):
    SKILLED_SHARE = 1.0


class CartPolePlayer:
    """Pushes the cart to where the pole is falling, and so that it drifts back to the middle."""

    GAINS = (0.1, 0.3, 3.0, 1.0)  # for the cart's place and speed, and the pole's

    def __init__(self, env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
        pass

    def __call__(self, observation: Any) -> int:
        return int(np.dot(self.GAINS, observation) > 0)


class ObstaclePlayer:
    """Goes straight past the wall, on a side that it draws, and then to the goal."""

    CLEARANCES = 0.1, 0.2

    def __init__(self, env: gym.Env[Any, Any], rng: np.random.Generator) -> None:
        width = obstacle.WALL_HALF_WIDTH + rng.uniform(*self.CLEARANCES)
        self._heading = np.array([rng.choice([-width, width]), obstacle.WALL_Y])

    def __call__(self, observation: Any) -> Any:
        is_past = observation[1] > obstacle.WALL_Y + obstacle.SPEED
        way = np.subtract(obstacle.GOAL, observation) if is_past else self._heading
        return (way / np.linalg.norm(way)).astype(np.float32)
