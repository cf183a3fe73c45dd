project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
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
      - reference.ipynb
      - section: Manual
        contents: manual/*.md
      - section: Source
        contents: api
