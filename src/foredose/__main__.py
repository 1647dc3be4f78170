from foredose.cli import main

main()
