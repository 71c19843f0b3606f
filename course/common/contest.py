"""What the boards of GPU MODE's NVFP4 contest share."""

BATCH_FIRST = '''
def _bytes_batch_first(tensor):
    """The contest indexes (row, k, batch), but in memory the batch already comes first. This copies nothing."""
    return tensor.view(torch.uint8).permute(2, 0, 1)

'''
