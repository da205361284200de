"""`rollyard view`: the report's pages, served from the store on loopback."""
