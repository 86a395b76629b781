from pathlib import Path

ANY_SPEED = Path(__file__).with_name("any_speed.toml")
