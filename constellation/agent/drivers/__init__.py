"""The ways to start a Payload: as a plain process, or in a container of its image. A keeper uses them."""
