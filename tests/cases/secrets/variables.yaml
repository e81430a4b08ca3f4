both: file
number: 5
nested:
  rows: 3
listed:
  - only
