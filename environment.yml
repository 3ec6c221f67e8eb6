# From the top of a clone: conda env create -f environment.yml
name: uctpt
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[book]
