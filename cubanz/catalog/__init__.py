"""Files and tables in, `Photometry` out; and result tables back to files."""
