"""How each kind of command becomes a stage. Most are `ordinary`; the policy's key `special` names the others."""
