"""From sketches to values, margins and a ranking."""
