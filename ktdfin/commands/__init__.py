"""A module for each command, with its Python function and, below that, what the command line adds.

To add an option, give the function a parameter and describe it in the docstring. It is then a flag too.

- The flag has the parameter's name and default. The first type in the annotation says how its text is read.
- The first paragraph of the description is the flag's help. Further paragraphs are for Python alone.
- A description that is only "As for `run`." takes the help from that function.
- The flag is listed under "More options" until the command's `groups` name it.

`ktdfin --help` imports every command, so each imports the other parts inside its functions.
"""
