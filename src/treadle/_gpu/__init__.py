"""From IR to a plan for a GPU: PTX, and the steps and scratch that one launch needs.

`strategies` decides what each atomic becomes. `words` is the arithmetic that sizes a launch, and
`plan` lists its steps. `emitter` and `entry` write LLVM. What runs on the device besides the user's
kernel is in the kernel language, in `routines`.
"""
