"""HTML, figures and the terminal. Reports draw results and calculate nothing."""

from ktdfin.auditing import Audit
from ktdfin.auditing.ranking import Leaderboard
from ktdfin.display import latex_tables, notebook_html
from ktdfin.memory.recall import Recall
from ktdfin.memory.replay import Replay
from ktdfin.report._audit_page import audit_page
from ktdfin.report._call_browser import write_call_browser
from ktdfin.report._figure_files import write_figures
from ktdfin.report._language import set_language, translate
from ktdfin.report._leaderboard_page import csv, latex, leaderboard_page, print_leaderboard
from ktdfin.report._page import RESULT_FILES, RESULT_JSON, VERSION, embedded, save_report
from ktdfin.report._recall_page import print_recall, recall_page
from ktdfin.report._replay_page import print_replay, replay_page
from ktdfin.report._secrets import text_without_keys, without_keys, words_without_keys
from ktdfin.report._terminal import print_audit, print_text

__all__ = [
    "RESULT_FILES",
    "RESULT_JSON",
    "VERSION",
    "audit_page",
    "csv",
    "latex",
    "leaderboard_page",
    "print_audit",
    "print_leaderboard",
    "print_recall",
    "print_replay",
    "print_text",
    "recall_page",
    "replay_page",
    "save_report",
    "set_language",
    "text_without_keys",
    "translate",
    "without_keys",
    "words_without_keys",
    "write_call_browser",
    "write_figures",
]

notebook_html.register(Audit, lambda audit: embedded(audit_page(audit)))
notebook_html.register(Leaderboard, lambda leaderboard: embedded(leaderboard_page(leaderboard)))
notebook_html.register(Recall, lambda recall: embedded(recall_page(recall)))
notebook_html.register(Replay, lambda replay: embedded(replay_page(replay)))
latex_tables.register(Leaderboard, latex)
