# `make docs` builds the site into build/site.
site_name: recordio
site_description: Fast, checked reading and writing of record files, straight to and from numpy
site_dir: build/site
strict: true
use_directory_urls: false # So that the pages also open from a folder, without a server.

theme:
  name: material
  font: false # Nothing is fetched from another host.
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]

nav:
  - Home: index.md
  - Guides:
      - guides/first-steps.md
      - guides/images.md
      - guides/language-models.md
      - guides/tables.md
      - guides/robots.md
      - guides/many-gpus.md
      - guides/buckets.md
      - guides/preparing-data.md
      - Migrating: guides/migrating.md
  - Topics:
      - loading.md
      - parsing.md
      - guarantees.md
      - cli.md
      - convert.md
  - Formats and tools:
      - frameworks.md
      - tfds.md
      - arrayrecord.md
      - mindrecord.md
      - mxnet.md
      - arrow.md
      - spark.md
  - Reference:
      - reference/loading.md
      - reference/writing.md
      - reference/specs.md
      - reference/parsing.md
      - reference/errors.md
      - reference/messages.md
      - reference/integrations.md
      - reference/arrayrecord.md
      - reference/mindrecord.md
      - reference/mxnet.md
      - reference/commands.md
  - Project:
      - project/changelog.md # tools/site/outside_files.py adds it.
      - benchmarks.md
      - architecture.md
      - developing.md

validation:
  nav:
    omitted_files: warn
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that a code host gives the same headings.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

hooks:
  - tools/site/commands.py
  - tools/site/outside_files.py
  - tools/site/checks.py

plugins:
  - search
  - autorefs:
      link_titles: false # They would show private paths.
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # The sources are read, so no extra need be installed.
            extensions: [tools/site/public_view.py]
            docstring_options: { warn_missing_types: false, returns_multiple_items: false }
            docstring_section_style: list
            filters: ["!^_", "^__(call|getitem|iter|len)__$"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true
