"""AGD, the column format of EPFL's Persona."""
