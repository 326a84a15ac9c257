"""The report of an attacker probe. It is apart from the others, so that an audit need not import the attackers."""

from ktdfin.display import notebook_html
from ktdfin.probes import Probe
from ktdfin.report._page import embedded
from ktdfin.report.probe._page import print_probe, probe_page

__all__ = ["print_probe", "probe_page"]

notebook_html.register(Probe, lambda probe: embedded(probe_page(probe)))
