"""A database that indexes manifests, ledgers and run records. Importing it loads SQLAlchemy."""

from tailrace.core.workspace.catalog.index import Catalog

__all__ = ["Catalog"]
