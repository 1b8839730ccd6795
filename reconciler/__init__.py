"""Keep Unity Catalog in step with YAML contracts. The command line is the public interface."""

__all__ = ["__version__"]

__version__ = "0.1.0"
