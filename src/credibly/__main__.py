from credibly.cli import main

main()
