"""Between a connection and a route: who may call, what is admitted, bodies and errors."""
