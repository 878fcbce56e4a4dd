"""The experiments of the GA2C paper (Ju, Fan, Ye and Zhao, 2022)."""
