"""Running an unchanged agent on bars that ktdfin serves in its vendors' own formats."""
