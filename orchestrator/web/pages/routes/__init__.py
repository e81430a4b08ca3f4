"""The routes that answer with a page, one module for each page or group of pages."""
