project:
  type: website
  output-dir: _docs

filters: [links.lua]

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    toc-expand: 2
    # MathML needs no script from another site, so the pages also work offline.
    html-math-method: mathml
    grid:
      body-width: 900px

website:
  title: kwnb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: Manual
        contents:
          - manual/index.md
          - section: Two samples
            contents:
              - manual/tables.md
              - manual/transport.md
              - manual/estimates.md
              - manual/two-samples.md
          - section: Many samples
            contents:
              - manual/studies.md
              - manual/counts.md
              - manual/atlas.md
              - manual/prediction.md
          - section: Models
            contents:
              - manual/reference.md
              - manual/torch.md
              - manual/embeddings.md
          - section: In practice
            contents:
              - manual/inputs.md
              - manual/storage.md
              - manual/accuracy.md
              - manual/speed.md
          - section: Background
            contents:
              - manual/evidence.md
              - manual/corrections.md
              - manual/format.md
              - manual/bibliography.md
      - text: API reference
        file: reference.ipynb
      - text: Changelog
        file: changelog.md
      - manual/contributing.md
      - section: Source
        contents: api
