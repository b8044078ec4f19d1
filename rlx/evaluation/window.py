"""Showing frames in a window."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rlx.errors import ConfigError, install_hint
from rlx.evaluation.video import AddFrame

MEND = "To write a file instead, add --out FILE.mp4."
NO_SCREEN = ("dummy", "offscreen")  # the drivers that SDL falls back on
SMALLEST_SIDE = 400  # in pixels; a smaller frame is enlarged


class WindowClosed(Exception):
    """The user has closed the window."""


@contextmanager
def window(title: str, first: np.ndarray, fps: float) -> Iterator[AddFrame]:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    try:
        import pygame
    except ImportError:
        raise ConfigError(f"A window needs pygame. {install_hint('render')}. {MEND}") from None

    height, width, _ = first.shape
    zoom, clock = max(SMALLEST_SIDE // max(height, width), 1), pygame.time.Clock()
    size = width * zoom, height * zoom

    def show(frame: np.ndarray) -> None:
        for event in pygame.event.get():
            is_escape = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            if event.type == pygame.QUIT or is_escape:
                raise WindowClosed
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        screen.blit(pygame.transform.scale(picture, size), (0, 0))
        pygame.display.flip()
        clock.tick(fps)

    try:
        pygame.display.init()
        screen = pygame.display.set_mode(size)
    except pygame.error as error:
        raise ConfigError(f"No window can be opened: {error}. {MEND}") from None
    try:
        if pygame.display.get_driver() in set(NO_SCREEN) - {os.environ.get("SDL_VIDEODRIVER")}:
            raise ConfigError(f"There is no display for a window. {MEND}")
        pygame.display.set_caption(title)
        show(first)
        yield show
    finally:
        pygame.display.quit()
