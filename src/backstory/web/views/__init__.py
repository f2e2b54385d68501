"""One module a part of the page. A view reads a visit, calls the journal and renders."""
