site_name: jsarsa
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - agents.md
  - deep.md
  - environments.md
  - gymnasium.md
  - suites.md
  - measuring.md
  - studies.md
  - pictures.md
  - logs.md
  - storage.md
  - devices.md
  - extending.md
  - rules.md
  - gallery.md
  - results.md
  - speed.md
  - api.md
  - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            docstring_options:
              warn_missing_types: false
