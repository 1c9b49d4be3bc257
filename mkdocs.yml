site_name: fastreg
strict: true
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
validation:
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            extensions: [docs/grouped_parameters.py]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: false
            show_root_heading: true
            show_source: false
