format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - file: notebooks/00_quick_start
      - file: notebooks/01_one_step
  - caption: Understand
    chapters:
      - file: notebooks/02_calibration
      - file: notebooks/03_tpt
      - file: notebooks/04_geometry
      - file: notebooks/05_conditioning
      - file: notebooks/06_uncertainty
      - file: notebooks/07_gate
      - file: notebooks/08_topology
  - caption: Results
    chapters:
      - file: notebooks/09_main_results
      - file: notebooks/10_shift
      - file: notebooks/11_prompts_and_seeds
      - file: notebooks/12_ablating_the_loss
      - file: notebooks/13_ablating_the_protocol
      - file: notebooks/14_cost
  - caption: What holds
    chapters:
      - file: notebooks/15_what_holds
      - file: notebooks/16_published
      - file: notebooks/17_findings
  - caption: Going further
    chapters:
      - file: notebooks/18_your_images
      - file: notebooks/19_your_method
      - file: notebooks/20_siglip
      - file: notebooks/21_idea_to_table
  - caption: Reference
    chapters:
      - file: book/coverage
      - file: book/commands
      - file: book/methods
      - file: book/models
      - file: book/datasets
      - file: book/runs
      - file: book/reports
      - file: book/from_tpt
      - file: book/gpu
      - file: book/api
      - file: book/contributing
      - file: book/references
