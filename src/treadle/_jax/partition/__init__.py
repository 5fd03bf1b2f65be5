"""Divides a launch among the devices of a jitted program, with the bits of one device.

Shardings are known only once XLA has propagated them. So a launch that can be divided is lowered
whole, as an exported one is, with a `rule` that says which axes of its arrays go together. XLA then
asks the `partitioner` what each device is to run in its place:

    fetch the halos -> launch the device's part -> agree on failures -> crop -> combine the sums

The call holds all that this takes, so it works in an exported program too.
"""
