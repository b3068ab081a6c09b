from kmerdb.commands.app import main

main()
