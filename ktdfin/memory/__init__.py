"""Did the model's memory of names and dates earn the return?

`verdict` decides, from twins and shuffled markets. `recall` questions the model, and `replay` asks an agent's recorded
decisions again. `masks` measures what masks show, which is reported and decides nothing.
"""
