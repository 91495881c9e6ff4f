# Its profiles are links into the store. The baseline has that of Nix.
read: [/gnu/store]
