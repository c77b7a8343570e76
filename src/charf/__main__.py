from charf.cli import main

main()
