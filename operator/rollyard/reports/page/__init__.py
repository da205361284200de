"""The report as HTML: one file that needs no network, or the pages that `rollyard view` serves."""
