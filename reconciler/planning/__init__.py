"""The pure core: contracts and live state in, changes and findings out."""
