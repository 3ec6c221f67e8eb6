title: UC-TPT, reproduced
author: the UC-TPT reproduction's contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [_build, .venv, "**.ipynb_checkpoints"]
execute: {execute_notebooks: "off"}  # `make book` has just executed them with papermill
bibtex_bibfiles: [book/references.bib]
parse: {myst_enable_extensions: [amsmath, dollarmath, colon_fence]}
html: {home_page_in_navbar: true}
# `make book` adds the repository and Colab buttons when it knows the repository's address.
launch_buttons: {notebook_interface: ""}
sphinx:
  recursive_update: true
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx.ext.viewcode, sphinx-mathjax-offline]
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    html_css_files: [book.css]
    html_static_path: [book/_static]
    html_theme_options: {navbar_persistent: []}
    html_context: {default_mode: auto}
    html_js_files: [book.js]
    math_eqref_format: explained here
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    viewcode_follow_imported_members: true
