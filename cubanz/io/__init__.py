"""Files to named columns, and back. Nothing here knows any astronomy."""
