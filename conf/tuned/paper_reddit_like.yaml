defaults:
  - paper_reddit
