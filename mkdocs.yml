site_name: ktdfin
site_description: Audit LLM trading agents for memory leakage.
strict: true
# With plain file names, the built site also opens from disk.
use_directory_urls: false
hooks:
  - .ci/site_hooks.py

# Paths start at the repository's root, as .ci/site_hooks.py arranges.
nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/your-agent.md
      - 中文:
          - 简介: README.zh.md
          - docs/tutorial.zh.md
  - Guides:
      - Test an agent:
          - docs/verify.md
          - docs/twins.md
          - docs/shuffle.md
          - docs/running.md
          - docs/proxy.md
          - docs/replay.md
      - Audit a backtest:
          - docs/audit.md
          - docs/reports.md
          - docs/attribution.md
          - docs/leaderboard.md
      - Test a model or a mask:
          - docs/recall.md
          - docs/probe.md
          - docs/masking.md
          - docs/strategies.md
      - docs/data.md
  - Methods:
      - docs/verdicts.md
      - docs/twin-method.md
      - docs/memory.md
      - docs/statistics.md
      - docs/methods.md
      - docs/checks.md
      - Studies:
          - Verdicts: probes/verdicts/README.md
          - Recall and replay: probes/memory/README.md
          - Attackers: probes/README.md
          - Masking: masking/README.md
          - Attribution: attribution/README.md
          - docs/real-runs.md
          - docs/benchmarks.md
  - Reference:
      - docs/commands.md
      - docs/api.md
      - docs/reference.md
      - Model calls: docs/calls.md
      - docs/glossary.md
      - The guides in detail:
          - Verify: docs/verify-reference.md
          - Shuffled market: docs/shuffle-reference.md
          - Run: docs/running-reference.md
          - Proxy: docs/proxy-reference.md
          - Replay: docs/replay-reference.md
          - Audit: docs/audit-reference.md
          - Reports: docs/reports-reference.md
          - Attribution: docs/attribution-reference.md
          - Baselines: docs/baselines.md
          - Recall: docs/recall-reference.md
          - Probe: docs/probe-reference.md
          - Text mask: docs/masking-reference.md
          - Strategies: docs/strategies-reference.md
          - Market data: docs/data-reference.md
      - Files:
          - docs/tables.md
          - docs/layouts.md
          - docs/formats.md
      - Other systems:
          - docs/systems.md
          - docs/presets.md
      - The project:
          - CHANGELOG.md
          - docs/architecture.md
          - CONTRIBUTING.md

not_in_nav: |
  /tests/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # A web font would come from another host.
  palette:
    primary: white
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - toc.integrate
extra_css:
  - docs/site.css

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              # Commands describe the keywords that they take through `**options`.
              warn_unknown_params: false
              warn_missing_types: false
            heading_level: 3
            members: false
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - attr_list
  - mdx_truly_sane_lists  # nests lists as GitHub does
  - mkdocs-click
  - pymdownx.arithmatex:
      generic: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format {kwds: {mode: generic}}
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors
