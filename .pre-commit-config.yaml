# These use the tools that `make test` installs, so that they agree with CI.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: lint
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: imports
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^src/
        pass_filenames: false
