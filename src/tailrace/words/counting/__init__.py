"""Count keys exactly in bounded memory: hash tables, sorting and spilling to disk."""
