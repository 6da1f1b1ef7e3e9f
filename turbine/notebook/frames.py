def of_frame(frame):
    return None
