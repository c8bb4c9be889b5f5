"""The models of the config's sections, which any part of the gateway may import."""
