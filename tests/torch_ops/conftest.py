import os

# Like the kernel cache, PyTorch's is apart from the user's, and is removed at exit.
os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(os.environ["TREADLE_CACHE_DIR"], "inductor")
