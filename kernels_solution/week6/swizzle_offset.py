def swizzle_offset(row, byte, swizzle, start):
    # BEGIN SOLUTION
    plain = start + row * swizzle + byte  # its address if there were no swizzle
    line, pieces = plain // 128, swizzle // 16
    return (plain ^ (line % pieces * 16)) - start
    # END SOLUTION
