"""Step through the record of one block, forwards and backwards, in a notebook or in a terminal."""
