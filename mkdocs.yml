site_name: rlx
site_description: Reinforcement-learning experiments from YAML
use_directory_urls: false  # so that links also work from disk; search needs a server
hooks: [docs/site_hooks.py]
watch: [README.md, CHANGELOG.md]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false  # web fonts would come from another host
  features: [content.code.copy, navigation.sections, search.highlight]

plugins:
  - search:
      # So that offline_share finds batch.offline_share=0.5.
      separator: '[\s\-.,:;=/()\[\]]+'

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as on GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Start here:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Choosing an algorithm: choosing.md
      - Configuration: configuration.md
      - When a run does not learn: troubleshooting.md
      - From Stable-Baselines3: from-sb3.md
  - How to:
      - Runs: runs.md
      - Everyday commands: commands.md
      - Sweeps: sweeps.md
      - Reports: reports.md
      - Your envs: envs.md
      - Many envs: vector-envs.md
      - Several agents: agents.md
      - Variants and tasks: tasks.md
      - Networks and images: networks.md
      - Add-ons: addons.md
      - Offline RL: offline.md
      - Your own logs: own-logs.md
      - Robot data: imitation.md
      - Distributed runs: distributed.md
  - Reference:
      - Algorithms:
          - PPO: algorithms/ppo.md
          - DQN: algorithms/dqn.md
          - QR-DQN and Rainbow: algorithms/qrdqn.md
          - PQN: algorithms/pqn.md
          - SAC: algorithms/sac.md
          - TQC: algorithms/tqc.md
          - TD3: algorithms/td3.md
          - CrossQ: algorithms/crossq.md
          - Behaviour cloning: algorithms/bc.md
          - Flow policy: algorithms/flow.md
          - DAgger: algorithms/dagger.md
          - IQL: algorithms/iql.md
          - TD3+BC: algorithms/td3_bc.md
          - ReBRAC: algorithms/rebrac.md
          - CQL: algorithms/cql.md
      - Keys: reference.md
      - Python: python.md
      - Data: data.md
      - Reproducibility: reproducibility.md
      - Results: results.md
      - Performance: performance.md
      - Limits: limits.md
      - Glossary: glossary.md
      - Changelog: changelog.md
  - For maintainers:
      - Architecture: architecture.md
