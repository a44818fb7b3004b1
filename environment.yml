# From the repository's root: micromamba create -f environment.yml (or conda env create)
name: rpmlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .[parquet,slurm,dev]
