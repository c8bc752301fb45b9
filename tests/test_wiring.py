from tests.stand_ins.model import use


async def test_a_programs_own_tool_takes_the_place_of_any_built_in_one(stage):
    def run_command(command: str) -> str:
        """One that the machine has."""
        return f"own {command}"

    def read_incidents() -> str:
        """One that only the chat has."""
        return "own incidents"

    await stage.start([run_command, read_incidents])
    await stage.ask("both", use("run_command", command="uptime"), use("read_incidents"))
    assert stage.model.outputs() == ["own uptime", "own incidents"]
