from envfarm.cli import main

raise SystemExit(main())
