from amr_core.cli import main

main()
