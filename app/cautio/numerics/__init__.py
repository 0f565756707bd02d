"""The compiler's set-up, arrays, deadlines and the conic solver."""
