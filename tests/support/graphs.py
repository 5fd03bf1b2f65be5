import treadle as wp


def run_or_replay(work, is_captured):
    """Does the work once: directly, or as the replay of its capture."""
    if not is_captured:
        work()
        return
    with wp.ScopedCapture() as capture:
        work()
    wp.capture_launch(capture.graph)
